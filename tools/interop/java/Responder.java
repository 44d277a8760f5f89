import java.nio.charset.StandardCharsets;
import javax.jms.BytesMessage;
import javax.jms.Connection;
import javax.jms.JMSException;
import javax.jms.MapMessage;
import javax.jms.Message;
import javax.jms.MessageConsumer;
import javax.jms.Session;
import javax.jms.StreamMessage;
import javax.jms.TemporaryQueue;
import org.apache.activemq.ActiveMQConnectionFactory;

/**
 * Answers requests on the topic "ask" with what it makes of them, and prints the thanks that it gets for each
 * on a temporary queue. Arguments: URL COUNT.
 */
public final class Responder {
  private Responder() {}

  public static void main(String[] args) throws JMSException {
    Connection connection = new ActiveMQConnectionFactory(args[0]).createConnection();
    try {
      connection.start();
      Session session = Cases.session(connection, Session.AUTO_ACKNOWLEDGE);
      TemporaryQueue own = session.createTemporaryQueue();
      MessageConsumer requests = session.createConsumer(session.createTopic("ask"), "colour = 'red'");
      MessageConsumer thanks = session.createConsumer(own);
      System.out.println("ready");
      for (int i = 0; i < Integer.parseInt(args[1]); i++) {
        Message request = Cases.receive(requests);
        Message answer = session.createTextMessage(describe(request));
        answer.setJMSCorrelationID(request.getJMSCorrelationID());
        answer.setJMSReplyTo(own);
        session.createProducer(request.getJMSReplyTo()).send(answer);
        System.out.println(describe(Cases.receive(thanks)));
      }
    } finally {
      connection.close();
    }
  }

  private static String describe(Message message) throws JMSException {
    if (message instanceof BytesMessage bytes) {
      byte[] body = new byte[(int) bytes.getBodyLength()];
      bytes.readBytes(body);
      return "bytes " + new String(body, StandardCharsets.UTF_8);
    } else if (message instanceof MapMessage map) {
      return "map " + map.getLong("n");
    } else if (message instanceof StreamMessage stream) {
      return "stream " + stream.readString() + " " + stream.readInt();
    }
    return "text " + Cases.textOf(message);
  }
}
