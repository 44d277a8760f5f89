import javax.jms.JMSException;
import javax.jms.TextMessage;
import org.apache.activemq.ActiveMQConnectionFactory;
import org.springframework.jms.connection.CachingConnectionFactory;
import org.springframework.jms.core.JmsTemplate;
import org.springframework.jms.listener.DefaultMessageListenerContainer;
import org.springframework.jms.listener.SessionAwareMessageListener;

/** Calls a listener with Spring's defaults, half of the time on a new connection. Arguments: URL COUNT. */
public final class RequestReply {
  private RequestReply() {}

  public static void main(String[] args) throws JMSException {
    ActiveMQConnectionFactory factory = new ActiveMQConnectionFactory(args[0]);
    DefaultMessageListenerContainer container = new DefaultMessageListenerContainer();
    container.setConnectionFactory(factory);
    container.setDestinationName("requests");
    container.setMessageListener((SessionAwareMessageListener<TextMessage>)
        (request, session) -> Cases.send(session, request.getJMSReplyTo(), "re " + request.getText()));
    container.afterPropertiesSet();
    container.start();

    CachingConnectionFactory cache = new CachingConnectionFactory(factory);
    try {
      for (int i = 0; i < Integer.parseInt(args[1]); i++) {
        String text = Integer.toString(i);
        JmsTemplate template = new JmsTemplate(i % 2 == 0 ? cache : factory);
        template.setReceiveTimeout(Cases.PATIENCE_MILLIS);
        Cases.equal("re " + text, Cases.textOf(template.sendAndReceive("requests", session -> session.createTextMessage(text))));
      }
    } finally {
      cache.destroy();
      container.shutdown();
    }
  }
}
